// Sets that can be merged, as a union-find structure. Each value starts in a set of its own.
#pragma once

#include <map>

namespace rdmactl {

template <class T>
class DisjointSets {
  public:
    // The least member of its set.
    T find(T value) {
        for (auto at = parents_.find(value); at != parents_.end(); at = parents_.find(value)) {
            if (const auto up = parents_.find(at->second); up != parents_.end())
                at->second = up->second;
            value = at->second;
        }
        return value;
    }

    void merge(const T& one, const T& other) {
        const T first = find(one);
        const T second = find(other);
        if (first != second) parents_[std::max(first, second)] = std::min(first, second);
    }

  private:
    std::map<T, T> parents_;
};

}  // namespace rdmactl
