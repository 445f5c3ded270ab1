// What every kernel starts with. It includes nothing, so NVRTC needs no toolkit headers.

typedef long long i64;
typedef unsigned long long u64;

// All that kernels ask of the GPU. The tests define these for the host instead.
#ifdef __CUDACC__
#define KERNEL extern "C" __global__ void
#define DEVICE __device__ __forceinline__
#define THREAD ((i64)blockIdx.x * blockDim.x + threadIdx.x)
#define THREADS ((i64)gridDim.x * blockDim.x)
#define WARP_VOTES(flag) __ballot_sync(0xffffffffu, flag)
#define WARP_DOWN(value, delta) __shfl_down_sync(0xffffffffu, value, delta)
#define WARP_FROM(value, place) __shfl_sync(0xffffffffu, value, place)
#define LOWEST_BIT(word) (__ffs(word) - 1)
#define BIT_COUNT __popcll
#define UNROLLED _Pragma("unroll")
#define ATOMIC_OR atomicOr
#define ATOMIC_ADD atomicAdd
#define ATOMIC_MIN atomicMin
#define ATOMIC_CAS atomicCAS
#define BITS_OF __double_as_longlong
#define DOUBLE_OF __longlong_as_double
#endif

#define WARP 32
#define RESTRICT __restrict__

template <class R> struct alignas(2 * sizeof(R)) Complex {
    R re, im;
    DEVICE Complex(R re = 0, R im = 0) : re(re), im(im) {}
    template <class S> DEVICE explicit Complex(Complex<S> z) : re(R(z.re)), im(R(z.im)) {}
    DEVICE Complex operator+(Complex z) const { return Complex(re + z.re, im + z.im); }
    DEVICE Complex operator*(Complex z) const {
        return Complex(re * z.re - im * z.im, re * z.im + im * z.re);
    }
    DEVICE bool operator!=(Complex z) const { return re != z.re || im != z.im; }
    DEVICE bool operator<(Complex z) const { return re < z.re || (re == z.re && im < z.im); }
};

// A lane's state in kernels.reductions.moments_partial. Its shift is set once, and never summed.
struct Moments {
    double count, shift, sum, squares;
    DEVICE Moments operator+(Moments m) const {
        return Moments{count + m.count, 0, sum + m.sum, squares + m.squares};
    }
};

struct Powers { double sum, squares; };

DEVICE void add_to(double* target, double x) { ATOMIC_ADD(target, x); }
DEVICE void add_to(u64* target, u64 x) { ATOMIC_ADD(target, x); }
DEVICE void add_to(i64* target, i64 x) { ATOMIC_ADD((u64*)target, (u64)x); }
DEVICE void add_to(Complex<double>* target, Complex<double> z) {
    add_to(&target->re, z.re);
    add_to(&target->im, z.im);
}
DEVICE void add_to(Powers* target, Powers p) {
    add_to(&target->sum, p.sum);
    add_to(&target->squares, p.squares);
}
DEVICE void add_to(Moments* target, Moments m) {
    add_to(&target->count, m.count);
    add_to(&target->sum, m.sum);
    add_to(&target->squares, m.squares);
}

// Every thread of the warp must make the call, whether it is live or not.
template <class T, class I> DEVICE void add_scattered(T* targets, I target, T x, bool live) {
    if (live) add_to(targets + target, x);
}
// Two threads add one term, whose numbers then travel to memory together.
template <class I> DEVICE void add_scattered(Powers* targets, I target, Powers p, bool live) {
    const int field = THREAD % 2;
    UNROLLED for (int source = THREAD % WARP / 2, round = 0; round < 2; round++, source += 16) {
        const I at = WARP_FROM(live ? target : I(-1), source);
        const double x = WARP_FROM(p.sum, source);
        if (at >= 0) add_to((double*)(targets + at) + field, field ? x * x : x);
    }
}

template <class T> DEVICE T from_above(T x, int delta) { return WARP_DOWN(x, delta); }
DEVICE Complex<double> from_above(Complex<double> z, int delta) {
    return Complex<double>{from_above(z.re, delta), from_above(z.im, delta)};
}
DEVICE Moments from_above(Moments m, int delta) {
    return Moments{
        from_above(m.count, delta), 0, from_above(m.sum, delta), from_above(m.squares, delta)};
}

// Sums into targets whose numbers never fall from one thread of a warp to the next. Terms gather
// in registers, and a warp makes one atomic addition for each target that it leaves behind.
// Every thread of the warp must make every call.
template <class T, class I> struct Sums {
    T* targets;
    I target;
    T total;

    DEVICE explicit Sums(T* targets) : targets(targets), target(-1), total() {}

    DEVICE void add(I next, T term) {
        if (WARP_VOTES(next != target)) flush();
        target = next;
        total = total + term;
    }

    DEVICE void flush() {
        if (target < 0) return;  // true of a whole warp or of none of it
        int place = THREAD % WARP;
        // Each thread sums the threads above it in its run, so a run's first holds its total.
        bool ends = from_above(target, 1) != target || place == WARP - 1;
        unsigned last_of_run = WARP_VOTES(ends);
        int to_end = LOWEST_BIT(last_of_run >> place);
        for (int delta = 1; delta < WARP; delta *= 2) {
            T above = from_above(total, delta);
            if (delta <= to_end) total = total + above;
        }
        if (place == 0 || (last_of_run >> (place - 1) & 1)) add_to(targets + target, total);
        total = T();
    }
};

// The first value to arrive becomes a lane's shift. Bits of zero mean that none has yet.
DEVICE double shift_of(Moments* state, double x) {
    u64* slot = (u64*)&state->shift;
    u64 bits = *slot;  // a cached copy may be a stale zero, but never a wrong shift
    if (bits == 0) bits = *(volatile u64*)slot;
    if (bits == 0) {
        u64 own = x != 0 && x - x == 0 ? (u64)BITS_OF(x) : 1ull << 63;
        bits = ATOMIC_CAS(slot, 0ull, own);
        if (bits == 0) bits = own;
    }
    return DOUBLE_OF((i64)bits);
}

// The first place in sorted[start:stop] that is not below the value.
template <class I> DEVICE i64 lower_bound(const I* sorted, i64 start, i64 stop, i64 value) {
    while (start < stop) {
        i64 middle = start + (stop - start) / 2;
        if (sorted[middle] < value) start = middle + 1; else stop = middle;
    }
    return start;
}

// Where a row stores a column, or -1.
template <class P, class I> DEVICE i64 find(const P* indptr, const I* indices, i64 row, i64 column) {
    i64 stop = indptr[row + 1], k = lower_bound(indices, indptr[row], stop, column);
    return k < stop && indices[k] == column ? k : -1;
}

// The row of entry k, which is `row` or a later one. The cost follows the log of the distance.
template <class P> DEVICE i64 row_of(const P* indptr, i64 height, i64 row, i64 k) {
    if (k < indptr[row + 1]) return row;
    i64 step = 1;
    for (; row + step < height && indptr[row + step] <= k; step *= 2) row += step;
    return lower_bound(indptr, row + 1, row + step < height ? row + step : height, k + 1) - 1;
}

// Follows a thread through rising entries, and reads the offsets only when a row ends.
template <class P> struct RowFinder {
    const P* indptr;
    P height, row, end;

    DEVICE RowFinder(const P* indptr, i64 height, i64 first)
        : indptr(indptr), height(height), row(lower_bound(indptr, 0, height, first + 1) - 1),
          end(indptr[row + 1]) {}

    DEVICE P row_of(P k) {
        if (k >= end) {
            row = ::row_of(indptr, height, row + 1, k);
            end = indptr[row + 1];
        }
        return row;
    }
};

// See marks.py. A word's count includes its own bits.
DEVICE bool is_marked(const unsigned* marks, i64 k) { return marks[k >> 5] >> (k & 31) & 1; }
DEVICE i64 marked_before(const unsigned* marks, const i64* counts, i64 k) {
    return counts[k >> 5] - BIT_COUNT(marks[k >> 5] >> (k & 31));
}

// NumPy's order of extremes: NaN wins, and complex numbers go by real part, then imaginary.
template <class T> DEVICE bool beats(T a, T b, bool largest) {
    if (a != a || b != b) return !(b != b);
    return largest ? b < a : a < b;
}

// Make entry k the winner, unless a better one is, or an earlier one that is as good.
template <class T> DEVICE void compete(i64* winner, const T* data, i64 k, bool largest) {
    i64 held = *(volatile i64*)winner;
    while (held < 0 || beats(data[k], data[held], largest) ||
           (k < held && !beats(data[held], data[k], largest))) {
        i64 found = (i64)ATOMIC_CAS((u64*)winner, (u64)held, (u64)k);
        if (found == held) return;
        held = found;
    }
}

// The output function of SplitMix64.
DEVICE u64 mix(u64 x) {
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9ull;
    x = (x ^ (x >> 27)) * 0x94D049BB133111EBull;
    return x ^ (x >> 31);
}
