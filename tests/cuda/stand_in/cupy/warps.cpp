// Runs a kernel one warp at a time. Each thread is a coroutine that pauses at warp-wide calls.
#include <setjmp.h>
#include <string.h>
#include <ucontext.h>

extern "C" { long long host_thread, host_threads; }

static const int WARP = 32;
static jmp_buf scheduler, paused[WARP];
static char stacks[WARP][1 << 16];
static unsigned long long posted[WARP], seen[WARP];
static int place, finished;
static bool started;
static void (*kernel)(void**);
static void** arguments;

static void give_way() {
    if (!_setjmp(paused[place])) _longjmp(scheduler, 1);
}

static void resume() {
    if (!_setjmp(scheduler)) _longjmp(paused[place], 1);
}

static void serve() {
    for (;;) {
        give_way();
        kernel(arguments);
        finished++;
    }
}

static void start() {
    static ucontext_t context;
    getcontext(&context);
    context.uc_stack.ss_sp = stacks[place];
    context.uc_stack.ss_size = sizeof stacks[place];
    makecontext(&context, serve, 0);
    if (!_setjmp(scheduler)) setcontext(&context);
}

extern "C" const unsigned long long* warp_exchange(unsigned long long word) {
    posted[place] = word;
    give_way();
    return seen;
}

// Warps and threads run last to first, which a kernel that counts on their order will not survive.
extern "C" int run_warps(void (*entry)(void**), void** args, long long threads) {
    for (place = 0; !started && place < WARP; place++) start();
    started = true, kernel = entry, arguments = args, host_threads = threads;
    for (long long first = threads - WARP; first >= 0; first -= WARP) {
        for (finished = 0; !finished; memcpy(seen, posted, sizeof seen)) {
            for (place = WARP - 1; place >= 0; place--) {
                host_thread = first + place;
                resume();
            }
        }
        if (finished < WARP) return started = false, 1;
    }
    return 0;
}
