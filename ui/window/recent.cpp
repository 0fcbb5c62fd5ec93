#include "ui/window/recent.h"

#include <QSettings>

#include <filesystem>

namespace fusescope {
namespace {

QList<Request> recentRequests() {
    QList<Request> requests;
    for (const QString& stored : QSettings().value("requests").toStringList()) {
        if (std::optional<Request> request = restoredRequest(stored.toStdString())) {
            requests << std::move(*request);
        }
    }
    return requests;
}

template <class Accept>
std::optional<Request> lastWhere(const std::string& source, const Accept& accept) {
    std::error_code ignored;
    const std::string absolute = std::filesystem::absolute(source, ignored).lexically_normal().string();
    for (const Request& request : recentRequests()) {
        if (request.source == source || accept(request.source, absolute)) {
            return request;
        }
    }
    return std::nullopt;
}

void store(const Request& request, bool isSaved) {
    constexpr qsizetype mostRemembered = 50;
    std::string stored;
    try {
        stored = storedRequest(portable(request, true));
    } catch (const Error&) {
        return; // Its file has gone since it was opened.
    }
    QSettings settings;
    QStringList all = settings.value("requests").toStringList();
    const std::string source = restoredRequest(stored)->source;
    all.removeIf([&](const QString& each) {
        return restoredRequest(each.toStdString()).value_or(Request{source}).source == source;
    });
    all.prepend(QString::fromStdString(stored));
    settings.setValue("requests", all.mid(0, mostRemembered));
    QStringList saved = settings.value("saved").toStringList();
    saved.removeAll(QString::fromStdString(source));
    if (isSaved) {
        saved.prepend(QString::fromStdString(source));
    }
    settings.setValue("saved", saved.mid(0, mostRemembered));
}

} // namespace

void remember(const Request& request) {
    store(request, false);
}

void rememberSaved(const Request& model, const std::string& path) {
    store(model, true);
    store({path}, false);
}

QList<Request> recentEntries() {
    const QStringList saved = QSettings().value("saved").toStringList();
    QList<Request> requests = recentRequests();
    requests.removeIf(
        [&](const Request& request) { return saved.contains(QString::fromStdString(request.source)); });
    return requests;
}

std::optional<Request> lastRequestFor(const std::string& source) {
    return lastWhere(source, std::equal_to());
}

std::optional<Request> lastRequestIn(const std::string& file) {
    return lastWhere(file, [](const std::string& source, const std::string& path) {
        return source == path || source.starts_with(path + ":");
    });
}

} // namespace fusescope
