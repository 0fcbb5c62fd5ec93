#include "ui/window/appearance.h"

#include <QActionGroup>
#include <QApplication>
#include <QMenu>
#include <QPainter>
#include <QProxyStyle>
#include <QSettings>
#include <QStyleHints>
#include <QStyleOption>

namespace fusescope {
namespace {

/// Fusion, because other styles ignore the palette. It draws what follows in near-black, whatever the theme.
class AppStyle : public QProxyStyle {
public:
    AppStyle() : QProxyStyle("fusion") {}

    void drawPrimitive(PrimitiveElement element, const QStyleOption* option, QPainter* painter,
                       const QWidget* widget) const override {
        QProxyStyle::drawPrimitive(element, option, painter, widget);
        if ((element == PE_IndicatorCheckBox || element == PE_PanelMenu) &&
            QApplication::palette().base().color().lightness() < 128) {
            painter->save();
            painter->setPen(QApplication::palette().placeholderText().color());
            painter->drawRect(QRectF(option->rect).adjusted(0.5, 0.5, -0.5, -0.5));
            painter->restore();
        }
    }

    [[nodiscard]] QIcon standardIcon(StandardPixmap which, const QStyleOption* option,
                                     const QWidget* widget) const override {
        QIcon icon = QProxyStyle::standardIcon(which, option, widget);
        if (which != SP_TitleBarCloseButton && which != SP_TitleBarNormalButton) {
            return icon;
        }
        QPixmap grey = icon.pixmap(32);
        QPainter painter(&grey);
        painter.setCompositionMode(QPainter::CompositionMode_SourceIn);
        painter.fillRect(grey.rect(), QColor("#7f899b"));
        painter.end();
        return grey;
    }

    int styleHint(StyleHint hint, const QStyleOption* option, const QWidget* widget,
                  QStyleHintReturn* more) const override {
        return hint == SH_DialogButtonBox_ButtonsHaveIcons
                   ? 0
                   : QProxyStyle::styleHint(hint, option, widget, more);
    }
};

QPalette paletteFor(bool dark) {
    QPalette palette(QColor(dark ? "#363d4a" : "#f7f8fa"), QColor(dark ? "#2a303b" : "#eff1f4"));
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
    for (QWidget* widget :
         QApplication::allWidgets()) { // A style sheet keeps the palette that it was set under.
        if (const QString sheet = widget->styleSheet(); !sheet.isEmpty()) {
            widget->setStyleSheet(sheet);
        }
    }
}

} // namespace

void addThemeChoice(QMenu& menu) {
    const QString chosen = QSettings().value("theme", "system").toString();
    if (dynamic_cast<AppStyle*>(QApplication::style()) == nullptr) {
        QApplication::setStyle(new AppStyle);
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
