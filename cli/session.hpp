// One run of the CLI: calls to the daemon, and the choice between text and JSON.
#pragma once

#include "api/client.hpp"
#include "cli/image.hpp"
#include "cli/render.hpp"

namespace rdmactl::cli {

// Escapes every string in a reply, so that no renderer can forget to.
template <class T>
void make_printable(T& value) {
    for_each_part<std::string>(value, [](std::string& text) { text = printable(text); });
}

class Session {
  public:
    explicit Session(bool json, bool strict = false) : json_(json), strict_(strict) {}
    bool json() const { return json_; }

    template <class Request, class Reply>
    Result<Reply> call(const varlink::Method<Request, Reply>& method,
                       const Request& request) const {
        if (is_change(method.access) && is_in_chroot())
            return fail(Code::refused,
                        "this is a chroot, and the command would change the host around it",
                        "Run it outside the chroot. Only enable, config, sm enable and memlock "
                        "edit an image.");
        return call_on(api::Client::connect_or_start(), method, request);
    }

    // On the image, if there is one.
    template <class Request, class Reply>
    Result<Reply> call_at(const RootOption& root, const varlink::Method<Request, Reply>& method,
                          const Request& request) const {
        const auto image = TRY(find_image(root));
        return image ? call_private(method, request, {.root = *image}) : call(method, request);
    }

    // Through a private daemon, which runs as the caller and sees what the caller sees.
    template <class Request, class Reply>
    Result<Reply> call_private(const varlink::Method<Request, Reply>& method,
                               const Request& request, const Scope& scope = {}) const {
        auto reply = call_on(api::Client::start_private(scope), method, request);
        // A command about an image's files would change this host's.
        const auto drop = [](std::optional<Fix>& fix) { fix.reset(); };
        if (!scope.root.empty())
            reply ? for_each_part<std::optional<Fix>>(*reply, drop)
                  : drop(reply.error().remedy.fix);
        return reply;
    }

    // Prints the reply as JSON, or as text through render(const Reply&).
    template <class Reply, class Render>
    void show(Reply reply, Render render) const {
        apply_strictness(reply);
        if (json_) return print("{}\n", to_json(reply, 2));
        make_printable(reply);
        render(reply);
    }

    // With --strict, any finding fails the command.
    template <class Reply>
    void apply_strictness(Reply& reply) const {
        if constexpr (requires { reply.findings.empty(); }) {
            if (!strict_ || reply.findings.empty()) return;
            has_failed_ = true;
            if constexpr (requires { reply.ok = false; }) reply.ok = false;
        }
    }
    bool has_failed_strictly() const { return has_failed_; }

    Exit report(const Error& error) const;

  private:
    template <class Request, class Reply>
    static Result<Reply> call_on(Result<api::Client> client,
                                 const varlink::Method<Request, Reply>& method,
                                 const Request& request) {
        if (!client) return Failure(client.error());
        ProgressLine line;
        return client->call(method, request, [&line](const std::string& text) { line.show(text); });
    }

    bool json_;
    bool strict_;
    mutable bool has_failed_ = false;
};

}  // namespace rdmactl::cli
