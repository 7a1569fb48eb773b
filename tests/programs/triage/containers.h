// Shared code: what crashes in here is its caller's bug.
#pragma once

template <typename T> struct Slot {
    volatile T *place;
    T get() const
    {
        return *place;
    }
};
