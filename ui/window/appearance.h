// Light and dark.
#pragma once

class QMenu;

namespace fusescope {

/// Applies the theme that was last chosen, and offers the choice in a menu.
void addThemeChoice(QMenu& menu);

} // namespace fusescope
