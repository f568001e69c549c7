// rdmactl-verbs DEVICE VERB ARGUMENT: makes real verbs calls for `doctor`, `check memlock` and
// `check vma`. See host/verbs.hpp.

#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdio>

#include "base/files.hpp"
#include "host/verbs.hpp"
#include "varlink/isolate.hpp"

namespace rdmactl {
namespace {

using host::VerbsReply;

VerbsReply failed(const char* call, int number = errno) {
    return {.failed_call = call, .error_number = number};
}

VerbsReply register_memory(ibv_pd* pd, size_t bytes) {
    // Should memory run out after all, this process must be the one to go.
    (void)Root{}.set_attribute("/proc/self/oom_score_adj", "1000");
    void* const memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                              MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED) return failed("mmap");
    const unsigned access = IBV_ACCESS_LOCAL_WRITE;
    const Owned<ibv_mr, ibv_dereg_mr> mr(ibv_reg_mr(pd, memory, bytes, access));
    return mr ? VerbsReply{} : failed("ibv_reg_mr");
}

VerbsReply create_queue_pair(ibv_pd* pd, ibv_qp_type type) {
    const Owned<ibv_cq, ibv_destroy_cq> cq(ibv_create_cq(pd->context, 2, nullptr, nullptr, 0));
    if (!cq) return failed("ibv_create_cq");
    ibv_qp_init_attr wanted{
        .send_cq = cq.get(),
        .recv_cq = cq.get(),
        .cap = {.max_send_wr = 1, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1},
        .qp_type = type};
    const Owned<ibv_qp, ibv_destroy_qp> qp(ibv_create_qp(pd, &wanted));
    return qp ? VerbsReply{} : failed("ibv_create_qp");
}

std::string library_path() {
    Dl_info library{};
    dladdr(dlsym(RTLD_DEFAULT, "ibv_wc_status_str"), &library);
    return library.dli_fname != nullptr ? library.dli_fname : "";
}

VerbsReply run(std::string_view name, std::string_view verb, std::string_view argument) {
    const Owned<ibv_device*, ibv_free_device_list> devices(ibv_get_device_list(nullptr));
    Strings names;
    while (devices && devices.get()[names.size()] != nullptr)
        names.emplace_back(ibv_get_device_name(devices.get()[names.size()]));
    if (verb == "list") return {.devices = names, .library = library_path()};
    if (!contains(names, name)) return failed("ibv_get_device_list", ENODEV);
    ibv_device* const device = devices.get()[std::ranges::find(names, name) - names.begin()];

    // On a node that it may not open, libibverbs waits for seconds and then loses the errno.
    const auto node = strf("/dev/infiniband/{}", static_cast<const char*>(device->dev_name));
    if (access(node.c_str(), R_OK | W_OK) < 0) return failed("ibv_open_device");
    const Owned<ibv_context, ibv_close_device> context(ibv_open_device(device));
    if (!context) return failed("ibv_open_device");
    const Owned<ibv_pd, ibv_dealloc_pd> pd(ibv_alloc_pd(context.get()));
    if (!pd) return failed("ibv_alloc_pd");

    if (verb == "register")
        return register_memory(pd.get(), parse_int<size_t>(argument).value_or(0));
    if (verb == "qp")
        return create_queue_pair(pd.get(), argument == "ud" ? IBV_QPT_UD : IBV_QPT_RAW_PACKET);
    return {};
}

}  // namespace
}  // namespace rdmactl

int main(int argc, char** argv) try {
    using namespace rdmactl;
    if (argc == 4) return varlink::print_reply(to_json(run(argv[1], argv[2], argv[3])));
    std::fputs("rdmactl-verbs is started by rdmactl.\n", stderr);
    return 2;
} catch (const std::exception&) {
    return 1;
}
