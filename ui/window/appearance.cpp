#include "ui/window/appearance.h"

#include <QActionGroup>
#include <QApplication>
#include <QMenu>
#include <QSettings>
#include <QStyle>
#include <QStyleHints>

namespace fusescope {
namespace {

QPalette paletteFor(bool dark) {
    QPalette palette(QColor(dark ? "#303642" : "#f7f8fa"), QColor(dark ? "#222730" : "#eff1f4"));
    const auto set = [&](std::initializer_list<QPalette::ColorRole> roles, const char* inLight,
                         const char* inDark) {
        for (const QPalette::ColorRole role : roles) {
            palette.setColor(role, dark ? inDark : inLight);
        }
    };
    set({QPalette::Base, QPalette::ToolTipBase}, "#ffffff", "#1a1e26");
    set({QPalette::AlternateBase}, "#f5f6f8", "#20252e");
    set({QPalette::Text, QPalette::WindowText, QPalette::ButtonText, QPalette::ToolTipText}, "#1b2230",
        "#e9edf4");
    set({QPalette::PlaceholderText}, "#697386", "#939dae");
    set({QPalette::Highlight, QPalette::Accent}, "#2a78c8", "#3f86d6");
    set({QPalette::HighlightedText}, "#ffffff", "#ffffff");
    set({QPalette::Link}, "#0b62b8", "#79b8ff");
    set({QPalette::Mid}, "#c3c9d3", "#4a5262");
    for (const QPalette::ColorRole role : {QPalette::Text, QPalette::WindowText, QPalette::ButtonText}) {
        palette.setColor(QPalette::Disabled, role, dark ? "#6c7585" : "#9aa2b0");
    }
    return palette;
}

void apply(const QString& theme) {
    const bool systemIsDark = QGuiApplication::styleHints()->colorScheme() == Qt::ColorScheme::Dark;
    QApplication::setPalette(paletteFor(theme == "dark" || (theme != "light" && systemIsDark)));
}

} // namespace

void addThemeChoice(QMenu& menu) {
    const QString chosen = QSettings().value("theme", "system").toString();
    if (QApplication::style()->name() != "fusion") { // Other styles ignore the palette.
        QApplication::setStyle("fusion");
    }
    apply(chosen);
    auto* group = new QActionGroup(&menu);
    for (const auto& [theme, text] : {std::pair{"system", QObject::tr("As the &system")},
                                      {"light", QObject::tr("&Light")},
                                      {"dark", QObject::tr("&Dark")}}) {
        QAction* action = group->addAction(menu.addAction(text, &menu, [theme] {
            QSettings().setValue("theme", theme);
            apply(theme);
        }));
        action->setObjectName(theme);
        action->setCheckable(true);
        action->setChecked(chosen == theme);
    }
    QObject::connect(QGuiApplication::styleHints(), &QStyleHints::colorSchemeChanged, &menu,
                     [] { apply(QSettings().value("theme").toString()); });
}

} // namespace fusescope
