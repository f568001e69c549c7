#include "host/vpd.hpp"

namespace rdmactl::host {
namespace {

constexpr char product_tag = '\x82';
constexpr char read_only_tag = '\x90';
// Of a resource: its tag and two bytes of size. Of a field: two letters and one byte of size.
constexpr size_t vpd_header_size = 3;

size_t byte_at(std::string_view bytes, size_t index) {
    return static_cast<unsigned char>(bytes[index]);
}

// Takes an entry off the front, and gives its content.
std::string_view take_entry(std::string_view& bytes, size_t size) {
    const auto content = bytes.substr(vpd_header_size, size);
    bytes.remove_prefix(vpd_header_size + content.size());
    return content.size() == size ? content : "";
}

std::string without_padding(std::string_view text) {
    return printable(trim(text.substr(0, text.find('\0'))));
}

}  // namespace

Result<std::string> read_vpd(const Root& root, const Device& device) {
    return root.read(device.sysfs() + "/device/vpd");
}

AdapterLabel parse_vpd(std::string_view vpd) {
    AdapterLabel label;
    while (vpd.size() >= vpd_header_size && (vpd[0] == product_tag || vpd[0] == read_only_tag)) {
        const bool is_product = vpd[0] == product_tag;
        auto content = take_entry(vpd, byte_at(vpd, 1) | byte_at(vpd, 2) << 8);
        if (is_product) label.product = without_padding(content);
        while (!is_product && content.size() >= vpd_header_size) {
            const auto keyword = content.substr(0, 2);
            const auto value = without_padding(take_entry(content, byte_at(content, 2)));
            if (keyword == "PN") label.part = value;
            if (keyword == "SN") label.serial = value;
        }
    }
    return label;
}

}  // namespace rdmactl::host
