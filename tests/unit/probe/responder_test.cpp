// The responder's state machine, with no socket and no device.

#include <endian.h>
#include <gmock/gmock.h>

#include "probe/responder/session.hpp"
#include "tests/unit/probe/adverts.hpp"

namespace rdmactl::probe {
namespace {

class Responder : public testing::Test {
  protected:
    using Action = ResponderSession::Action;

    Result<Action> hear(ControlOp verb, uint32_t count = 0, bool cpu_is_free = true) {
        return session.on_request(ControlRequest{.verb = verb, .count = count}, cpu_is_free);
    }

    Result<Action> open(uint32_t port = 0, uint32_t address = 0) {
        return session.on_request(
            ControlRequest{.verb = ControlOp::open, .open = {{port, address}}}, true);
    }

    Result<Action> read_fails(int number) {
        return session.on_request(fail_errno("", number), true);
    }

    void say_hello() {
        ASSERT_EQ(hear(ControlOp::hello).value(), Action::list_ports);
        session.on_ports({roce(0, {"10.0.0.2"}), roce(1, {"10.0.1.2"})});
    }

    // The session's reply replaces `word`.
    Result<bool> rdma(uint64_t& word, size_t size = nonce_size) {
        return session.on_message(std::as_writable_bytes(std::span(&word, 1)).first(size));
    }

    void greet() {
        uint64_t word = htobe64(session.token());
        for (int i = 0; i < 2; ++i) {
            EXPECT_FALSE(session.echoes());
            ASSERT_TRUE(rdma(word).value());
        }
    }

    ResponderSession session;
};

TEST_F(Responder, FollowsAGoodConversation) {
    say_hello();
    for (const uint32_t port : {1, 0}) {
        EXPECT_EQ(hear(ControlOp::ping).value(), Action::none);
        EXPECT_EQ(open(port, 3).value(), Action::open);
        EXPECT_EQ(session.side().address.text, strf("10.0.{}.2", port));
        greet();
        EXPECT_TRUE(session.echoes());
        EXPECT_EQ(hear(ControlOp::poll, 100).value(), Action::poll);
        EXPECT_EQ(hear(ControlOp::sink, 3).value(), Action::none);
        EXPECT_FALSE(session.echoes());
        uint64_t payload = 0;
        for (int i = 1; i <= 7; ++i) EXPECT_EQ(rdma(payload).value(), i % 3 == 0);
        EXPECT_EQ(hear(ControlOp::close).value(), Action::close);
    }
    EXPECT_EQ(read_fails(ECONNRESET).value(), Action::end);
}

TEST_F(Responder, RefusesRequestsOutOfTurn) {
    using enum ControlOp;
    for (const auto verb : {ping, poll, sink, close})
        EXPECT_EQ(hear(verb, 1).error().code, Code::protocol);
    EXPECT_EQ(this->open().error().code, Code::protocol);
    say_hello();
    for (const auto verb : {hello, poll, sink, close})
        EXPECT_EQ(hear(verb, 1).error().code, Code::protocol);
    ASSERT_TRUE(this->open());
    EXPECT_EQ(hear(hello).error().code, Code::protocol);
    ASSERT_TRUE(hear(close));
    EXPECT_EQ(hear(close).error().code, Code::protocol);
}

TEST_F(Responder, OpensOnlyWhatItListed) {
    say_hello();
    EXPECT_EQ(open(2, 0).error().code, Code::protocol);
    EXPECT_EQ(open(1, 4).error().code, Code::protocol);
}

TEST_F(Responder, EchoesOnlyToACallerThatKnowsTheTokenAndTheNonce) {
    say_hello();
    ASSERT_TRUE(open());
    const uint64_t token = htobe64(session.token());
    uint64_t word = token + 1;
    EXPECT_EQ(rdma(word).error().code, Code::data_corrupt);
    EXPECT_EQ(rdma(word = token, 7).error().code, Code::data_corrupt);
    ASSERT_TRUE(rdma(word = token).value());
    EXPECT_EQ(rdma(word = token).error().code, Code::data_corrupt);
    EXPECT_FALSE(session.echoes());
}

TEST_F(Responder, EachOpenNeedsANewGreetingEvenToSink) {
    say_hello();
    ASSERT_TRUE(open());
    uint64_t old_token = htobe64(session.token());
    greet();
    ASSERT_TRUE(open() && hear(ControlOp::sink, 1));
    EXPECT_EQ(rdma(old_token).error().code, Code::data_corrupt);
}

TEST_F(Responder, SleepsWhenAllCpusAreTaken) {
    say_hello();
    ASSERT_TRUE(open());
    EXPECT_EQ(hear(ControlOp::poll, 100, false).value(), Action::none);
}

TEST_F(Responder, TellsASlowCallerWhyAndReportsOneThatVanishes) {
    EXPECT_EQ(read_fails(ETIMEDOUT).error().code, Code::responder_busy);
    say_hello();
    EXPECT_EQ(read_fails(ETIMEDOUT).error().number, ETIMEDOUT);
    ASSERT_TRUE(open());
    EXPECT_EQ(read_fails(ECONNRESET).error().number, ECONNRESET);
}

TEST_F(Responder, NeitherEchoesNorTracesOnFlowsBeforeTheNonceHasComeBack) {
    const auto on_flow = [this](uint64_t& word) {
        return session.on_flow_message(1, std::as_writable_bytes(std::span(&word, 1)));
    };
    say_hello();
    ASSERT_TRUE(open(0, 3));
    EXPECT_FALSE(hear(ControlOp::connect_flows));
    ASSERT_EQ(
        session.on_request(ControlRequest{.verb = ControlOp::open_flows, .flows = {{{1, 2}}}}, true)
            .value(),
        Action::flows);
    uint64_t word = 7;
    EXPECT_FALSE(on_flow(word));
    word = htobe64(session.token());
    EXPECT_TRUE(on_flow(word));
    EXPECT_EQ(hear(ControlOp::trace).value(), Action::none);
    EXPECT_TRUE(on_flow(word));
    EXPECT_EQ(hear(ControlOp::close_flows).value(), Action::flows);
    EXPECT_EQ(hear(ControlOp::trace).value(), Action::trace);
    ASSERT_TRUE(open(0, 3));
    EXPECT_EQ(hear(ControlOp::trace).value(), Action::none) << "it may have named another address";
    ASSERT_TRUE(open(0, 2));
    greet();
    EXPECT_EQ(hear(ControlOp::trace).value(), Action::none) << "RoCE v1 goes by the MAC address";
}

TEST(FlowRequests, StayWithinTheBounds) {
    const auto is_taken = [](size_t flows, uint32_t size, uint32_t depth) {
        const FlowsRequest request{std::vector<uint32_t>(flows, 1), size, depth};
        return decode_request(
                   to_json(ControlRequest{.verb = ControlOp::open_flows, .flows = request}))
            .has_value();
    };
    EXPECT_TRUE(is_taken(api::max_flows, 4096, 8));
    EXPECT_FALSE(is_taken(api::max_flows + 1, 4096, 2));
    EXPECT_FALSE(is_taken(0, 4096, 8));
    EXPECT_FALSE(is_taken(api::max_flows, 4096, 9));
    EXPECT_FALSE(is_taken(2, max_message_size, 8));
}

}  // namespace
}  // namespace rdmactl::probe
