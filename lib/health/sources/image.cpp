// The libraries of a process that has a root of its own. They are looked for and never loaded: the
// image's C library may not suit our programs, and its code must not run outside its sandbox.

#include <algorithm>

#include "health/sources.hpp"
#include "host/distribution.hpp"

namespace rdmactl::health {
namespace {

constexpr std::string_view library_name = "/libibverbs.so.1";

// In the loader's order, as far as it can be known without the program.
Strings candidate_libraries(const Root& root, const std::string& library_path) {
    constexpr size_t max_cache = size_t{16} << 20;
    Strings paths;
    for (const auto& directory : split(library_path, ":;"))
        paths.push_back(strf("{}{}", directory, library_name));
    // Every version of the cache ends with a table of strings that holds the paths.
    for (const auto& path : split(root.read("/etc/ld.so.cache", max_cache).value_or(""), {"\0", 1}))
        if (path.starts_with('/') && path.ends_with(library_name)) paths.push_back(path);
    for (const auto& directory : host::library_directories(root))
        paths.push_back(strf("{}{}", directory, library_name));
    paths.push_back(strf("/usr/local/lib{}", library_name));  // musl has no cache
    return paths;
}

}  // namespace

ImageFacts look_at_image(const Root& root, const ImageHints& hints) {
    ImageFacts image{.has_loaded_verbs = hints.has_loaded_verbs};
    const auto paths = candidate_libraries(root, hints.library_path);
    const auto found = std::ranges::find_if(paths, [&](auto& path) { return root.exists(path); });
    if (found == paths.end()) return image;
    image.library = *found;
    // One that was built for another prefix has its list of providers elsewhere.
    image.lacks_providers =
        contains(host::library_directories(root), parent_of(*found)) &&
        std::ranges::none_of(root.list("/etc/libibverbs.d"),
                             [](const std::string& name) { return name.ends_with(".driver"); });
    return image;
}

Source image_source(const ImageHints& hints) {
    return {"the libraries of its root", Check::provider, [hints](const Facts&, const Call& call) {
                return Facts{.image = look_at_image(call.root, hints)};
            }};
}

}  // namespace rdmactl::health
