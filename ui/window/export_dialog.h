// Chooses how the picture is exported, with a preview.
#pragma once

#include "graph/api/formats.h"
#include "ui/document/document.h"

#include <QDialog>

class QCheckBox;
class QComboBox;
class QLabel;
class QLineEdit;

namespace fusescope {

/// What is drawn now, with all that it needs to be written later on another thread.
struct Exhibit {
    Exhibit(const Document& document, Theme colours);

    /// With the picture that `export --page` draws, if `fitsPaper`. That takes a layout.
    [[nodiscard]] Exhibit settled(const std::stop_token& stop = {}) const;
    [[nodiscard]] Page page() const;
    /// Returns a warning, or an empty string.
    [[nodiscard]] std::string writeTo(const std::string& path) const;

    std::shared_ptr<const Opened> opened;
    std::shared_ptr<const Picture> picture;
    std::shared_ptr<const Picture> twin;
    PictureOptions options;
    Choices choices;
    bool isSearched;
    bool isTrace = false;
    Theme theme;
    std::string caption;
    std::optional<Paper> paper;
    bool fitsPaper = false;
};

class ExportDialog : public QDialog {
    Q_OBJECT
public:
    ExportDialog(const Document& document, QWidget* parent);

    [[nodiscard]] const Exhibit& exhibit() const { return exhibit_; }
    /// Such as "SVG (*.svg)".
    [[nodiscard]] QString filter() const;

private:
    void refresh();

    Exhibit exhibit_;
    QComboBox* format_;
    QComboBox* theme_;
    QComboBox* paper_;
    QLineEdit* caption_;
    QCheckBox* source_;
    QCheckBox* fits_ = nullptr;
    QLabel* preview_;
    QLabel* note_;
    Job rendering_;
};

} // namespace fusescope
