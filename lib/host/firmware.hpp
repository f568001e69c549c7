// An adapter's firmware may stop answering. A read that goes to it then sleeps for a minute, cannot
// be killed, and uses up one of the driver's few command slots. So we ask one question first, in a
// child, and leave a device alone while that is unanswered.
#pragma once

#include "host/devices.hpp"

namespace rdmactl::host {

// Firmware answers within milliseconds. It may pause for a few seconds, as while it is rewritten.
inline constexpr Duration brief_silence = 2s;
inline constexpr Duration lasting_silence = 6s;

// Tells other processes, for as long as it lives, that this one may be waiting for a device.
// It is a lock on a file in the device's sysfs directory, so any user can take it, and it lasts
// until a reader that was killed has really ended.
class PendingRead {
  public:
    PendingRead(const Root& root, const std::string& directory);

    // For how long a process of root, or of our own user, has been blocked in such a read. Other
    // users are not believed, or they could have the node drained.
    static std::optional<Duration> age(const Root& root, const std::string& directory);

  private:
    Fd file_;
};

// The same for a process that reads a device every second, and so keeps the lock's file open.
class DevicePoller {
  public:
    DevicePoller(Root root, const std::string& directory);

    // As read_again(), but empty while another read is pending: one more would only use up
    // another command slot.
    std::string read(const Fd& attribute) const;

  private:
    Root root_;
    uid_t uid_ = geteuid();
    Fd file_;
};

// Whether the driver asks the firmware for the port's state, and not the network interface.
bool has_state_in_firmware(const Device& device, const Port& port);

// By device, and only of those that do not answer. It takes little more than brief_silence.
std::map<std::string, Silence> find_silent_devices(const Root& root,
                                                   const std::vector<Device>& devices);

// A program that asks a silent adapter through ethtool holds the lock of all network settings for
// minutes. Interfaces' addresses and carriers cannot be read meanwhile.
Result<> check_network_lock(const Root& root);

// For a command that cannot go round the port.
Error silence_error(const Port& port);
// For one that touches every device.
Result<> require_answers(const std::vector<Port>& ports, std::string_view consequence);

}  // namespace rdmactl::host
