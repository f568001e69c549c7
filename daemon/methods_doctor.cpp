#include "daemon/methods.hpp"
#include "doctor/doctor.hpp"

namespace rdmactl::daemon {

Methods doctor_methods() {
    return {serve(api::doctor, doctor::examine)};
}

}  // namespace rdmactl::daemon
