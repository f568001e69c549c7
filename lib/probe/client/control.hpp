// The client's end of the TCP connection to a responder.
#pragma once

#include "probe/client/diagnosis.hpp"
#include "probe/protocol/wire.hpp"

namespace rdmactl::probe {

// Its first failure ends the session.
struct ControlConnection {
    Fd socket;
    uint16_t port;
    Deadline deadline;
    std::optional<Finding> failure;

    void send(const ControlRequest& request) {
        if (failure) return;
        const auto sent = send_message(socket.get(), request, deadline);
        // A responder that has closed the connection may have said why.
        if (!sent && sent.error().number != ECONNRESET) note(sent.error());
    }

    Result<ControlReply> receive() {
        if (!failure) {
            auto reply = read_reply(socket.get(), deadline);
            if (reply && !reply->error) return reply;
            note(reply ? *reply->error : reply.error());
        }
        return fail(Code::refused, failure->message);
    }

    Result<ControlReply> ask(const ControlRequest& request) {
        send(request);
        return receive();
    }

    void note(const Error& error) {
        failure = responder_failure(error, answers_keepalive(socket.get()));
    }
};

}  // namespace rdmactl::probe
