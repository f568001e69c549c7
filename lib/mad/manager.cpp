#include "mad/manager.hpp"

namespace rdmactl::mad {

bool outranks(const Manager& a, const Manager& b) {
    // GUIDs are written at full width, so they sort as text.
    return a.priority != b.priority ? a.priority > b.priority : a.guid < b.guid;
}

bool may_succeed(const Manager& heir, const Manager& master) {
    return heir.guid != master.guid && heir.state != SmState::inactive &&
           (heir.key == master.key || heir.key == 0 || master.key == 0);
}

bool precedes(const Manager& a, const Manager& b) {
    const auto tier = [](const Manager& manager) {
        if (manager.state == SmState::master) return 0;
        return manager.state == SmState::inactive ? 2 : 1;
    };
    return tier(a) != tier(b) ? tier(a) < tier(b) : outranks(a, b);
}

}  // namespace rdmactl::mad
