#pragma once

namespace nerv {

/// Where a matrix lives: the host, or one GPU.
struct Device {
    int gpu = -1;

    bool is_host() const { return gpu < 0; }
    bool operator==(const Device&) const = default;
};

inline constexpr Device kHost{};

}  // namespace nerv
