// For a preloaded library that steps between a verbs program and its provider.
#pragma once

#include <dlfcn.h>
#include <infiniband/verbs.h>

// The provider's own operations, for the replacements to call. Hidden, which spares
// each call a lookup that would be measured too.
[[gnu::visibility("hidden")]] inline ibv_context_ops provider;

// Opens the device as libibverbs would, and lets `replace` change the context's operations.
inline ibv_context* open_interposed(ibv_device* device, void (*replace)(ibv_context_ops&)) {
    const auto open =
        reinterpret_cast<decltype(&ibv_open_device)>(dlsym(RTLD_NEXT, "ibv_open_device"));
    ibv_context* const context = open(device);
    if (context == nullptr) return nullptr;
    provider = context->ops;
    replace(context->ops);
    return context;
}
