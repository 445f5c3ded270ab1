// The macros of dsparse's prelude, for the host. Threads switch only at warp-wide calls.
extern "C" long long host_thread, host_threads;
extern "C" const unsigned long long* warp_exchange(unsigned long long word);

#define KERNEL static void
#define DEVICE inline
#define THREAD host_thread
#define THREADS host_threads
#define LOWEST_BIT __builtin_ctz
#define BIT_COUNT __builtin_popcountll
#define UNROLLED
#define BITS_OF(x) __builtin_bit_cast(long long, x)
#define DOUBLE_OF(x) __builtin_bit_cast(double, x)

inline unsigned WARP_VOTES(bool flag) {
    const unsigned long long* words = warp_exchange(flag);
    unsigned votes = 0;
    for (int place = 0; place < 32; place++) votes |= unsigned(words[place]) << place;
    return votes;
}

template <class T> T WARP_FROM(T value, int source) {
    unsigned long long word = 0;
    __builtin_memcpy(&word, &value, sizeof value);
    __builtin_memcpy(&value, warp_exchange(word) + source, sizeof value);
    return value;
}

template <class T> T WARP_DOWN(T value, int delta) {
    int place = host_thread % 32;
    return WARP_FROM(value, place + delta < 32 ? place + delta : place);
}

template <class T> void ATOMIC_OR(T* target, T x) { *target |= x; }
template <class T> void ATOMIC_ADD(T* target, T x) { *target += x; }
template <class T> void ATOMIC_MIN(T* target, T x) { if (x < *target) *target = x; }
template <class T> T ATOMIC_CAS(T* target, T expected, T x) {
    T found = *target;
    if (found == expected) *target = x;
    return found;
}

#define MATH(name, builtin) \
    inline float name(float x) { return __builtin_##builtin##f(x); } \
    inline double name(double x) { return __builtin_##builtin(x); }
MATH(abs, fabs) MATH(sqrt, sqrt) MATH(log1p, log1p) MATH(expm1, expm1) MATH(tanh, tanh)
