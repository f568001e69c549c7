// A fabric whose nodes answer with the input. These functions take the place of libibumad's.

#include <infiniband/mad.h>
#include <infiniband/umad.h>

#include <algorithm>
#include <deque>
#include <numeric>
#include <span>

#include "fabric/rules.hpp"
#include "mad/fabric.hpp"
#include "mad/readings.hpp"

using namespace rdmactl;

namespace {

std::span<const uint8_t> answers_left;
std::deque<std::array<uint8_t, IB_MAD_SIZE>> questions;

}  // namespace

extern "C" {

int umad_open_port(const char* /*ca_name*/, int /*portnum*/) {
    return 1;
}
int umad_close_port(int /*portid*/) {
    return 0;
}
int umad_unregister(int /*portid*/, int /*agentid*/) {
    return 0;
}
int umad_register(int /*portid*/, int /*mgmt_class*/, int /*mgmt_version*/,
                  uint8_t /*rmpp_version*/, long* /*method_mask*/) {
    return 1;
}

int umad_send(int /*portid*/, int /*agentid*/, void* umad, int /*length*/, int /*timeout_ms*/,
              int /*retries*/) {
    if (answers_left.empty()) return -1;
    std::copy_n(static_cast<uint8_t*>(umad_get_mad(umad)), IB_MAD_SIZE,
                questions.emplace_back().begin());
    return 0;
}

int umad_recv(int /*portid*/, void* umad, int* /*length*/, int /*timeout_ms*/) {
    auto* const reply = static_cast<uint8_t*>(umad_get_mad(umad));
    std::ranges::copy(questions.front(), reply);
    questions.pop_front();
    const auto answer = answers_left.first(std::min<size_t>(answers_left.size(), IB_SMP_DATA_SIZE));
    std::ranges::copy(answer, reply + IB_SMP_DATA_OFFS);
    answers_left = answers_left.subspan(answer.size());
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    answers_left = {data, size};
    auto agent = mad::Agent::open({}, {}, {0}, Deadline(1h)).value();
    auto topology = mad::walk(agent, mad::Names::read);
    std::vector<int> nodes(topology.nodes.size());
    std::iota(nodes.begin(), nodes.end(), 0);
    mad::read_errors(agent, topology, nodes);
    mad::read_forwarding(agent, topology);
    mad::read_pkey_tables(agent, topology, topology.end_ports());
    mad::read_pkeys_at(agent, 0);
    fabric::evaluate(topology);

    answers_left = {data, size};
    mad::view_subnet({}, {}, Deadline(1h));
    return 0;
}
}
