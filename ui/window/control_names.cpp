#include "ui/window/control_names.h"

#include <QRegularExpression>
#include <array>

namespace fusescope {

QString inWindowTerms(QString advice) {
    // Whole phrases come before the bare options in them.
    static const auto phrases = std::to_array<std::pair<const char*, const char*>>({
        {R"(: fusescope (\S+) --weights (.+))", R"(: put \1 under “File or name”, and \2 under “Weights”.)"},
        {R"(with: fusescope fuse SOURCE --save-plan FILE)", "with “Save the plan as…” in the Fusions menu."},
        {R"(\(--input\))", "under “Inputs”"},
        {R"(--input (\S+[^\s.,]))", R"(\1 under “Inputs”)"},
        {R"(--dims (\S+,\S*[^\s.]))", R"(\1 under “Axis names”)"},
        {R"(--dims or dims=)", "“Axis names” in the Record dialog"},
        {R"(--device (\w+))", R"(“Device” set to \1)"},
        {R"((add|or) --trust)", R"(\1 “Trust the file”)"},
        {R"(add “Trust)", "tick “Trust"},
        {R"(leave out --pretrained)", "untick “Download pretrained weights”"},
        {R"(Leave out --repeat)", "Set “Warm passes” to Automatic"},
        {R"(Leave out --train and --eval)", "Set “Mode” to Default"},
        {R"(--input\b)", "“Inputs”"},
        {R"(--backward\b)", "“Record the backward pass too”"},
        {R"(--dims\b)", "“Axis names”"},
        {R"(--init\b)", "“Arguments”"},
        {R"(--kwarg\b)", "“For forward”"},
        {R"(--weights\b)", "“Weights”"},
        {R"(--python\b)", "“Python”"},
        {R"(--timeout\b)", "“Time limit”"},
        {R"(--pretrained\b)", "“Download pretrained weights”"},
        {R"(--rules\b)", "“Rules” in the Fusions menu"},
    });
    for (const auto& [option, control] : phrases) {
        advice.replace(QRegularExpression(option), QString::fromUtf8(control));
    }
    return advice;
}

} // namespace fusescope
