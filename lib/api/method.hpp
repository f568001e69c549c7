// lib/api has the requests, replies and methods of the io.rdmactl interface, by subject.
#pragma once

#include "finding/finding.hpp"
#include "varlink/method.hpp"

namespace rdmactl::api {

using varlink::Access;
using varlink::Method;

}  // namespace rdmactl::api
