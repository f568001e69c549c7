// A snapshot may come from anybody, and goes through every rule and view.

#include "views/snapshot/snapshot.hpp"

#include "health/profile.hpp"
#include "views/doctor/checklist.hpp"
#include "views/snapshot/redact.hpp"
#include "views/status/status.hpp"

using namespace rdmactl;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    const std::string_view text(reinterpret_cast<const char*>(data), size);
    auto snapshot = snapshot::parse(text);
    if (!snapshot) return 0;
    const auto facts = snapshot->all_facts();
    auto status = status::describe(snapshot->facts);
    status::add_details(status, facts);
    doctor::checklist(facts);
    health::differences(health::profile_of(snapshot->facts), health::profile_of(facts));
    snapshot::redact(*snapshot, {"alice"});
    return 0;
}
