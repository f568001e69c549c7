// What the rows of the checklist that rest on traffic say was proved, or why it was not tried.
#pragma once

#include "health/facts.hpp"

namespace rdmactl::doctor::traffic_rows {

std::string loopback(const health::Facts& facts);
std::string why_not_loopback(const health::Facts& facts);

std::string path(const health::Facts& facts);
std::string why_not_path(const health::Facts& facts);

std::string rdma_cm(const health::Facts& facts);
std::string why_not_rdma_cm(const health::Facts& facts);

std::string storage(const health::Facts& facts);
std::string why_not_storage(const health::Facts& facts);

}  // namespace rdmactl::doctor::traffic_rows
