// Explains the selected candidate: on its card, and in the inspector with a drawing of it before and after.
#pragma once

#include "ui/document/document.h"

namespace fusescope {

class Canvas;
class FusionCard;
class Inspector;

class CandidateView : public QObject {
    Q_OBJECT
public:
    CandidateView(Document& document, Canvas& canvas, Inspector& inspector, QObject* parent);

    /// For none, it leaves the inspector to others.
    void show(std::optional<std::size_t> candidate);
    [[nodiscard]] FusionCard& card() const { return *card_; }

private:
    void paint();

    Document& document_;
    Canvas& canvas_;
    Inspector& inspector_;
    FusionCard* card_;
    std::shared_ptr<const Fusions> fusions_; ///< Those that the drawing's candidate is among.
    std::optional<std::size_t> drawn_;
    std::shared_ptr<const std::vector<Scene>> scenes_;
    Job drawing_;
};

} // namespace fusescope
