// checks NUMBER: fails one of glog's checks, or with -DABSEIL one of Abseil's.
#include <cstdlib>

#ifdef ABSEIL
#include <absl/debugging/failure_signal_handler.h>
#include <absl/log/check.h>
#include <absl/log/log.h>
#include <absl/status/statusor.h>
#else
#include <glog/logging.h>
#endif
#include <unistd.h>

volatile int *volatile nowhere;
volatile int sink;

void reserve(int seats)
{
    CHECK(seats != 1) << "in process " << getpid();
    CHECK_NE(seats, 2);
    CHECK_LT(getpid() * (seats == 3), 1) << "no room";
}

void cancel(int seats)
{
    if (seats == 4)
        LOG(FATAL) << "cannot cancel in process " << getpid();
}

void refund(int seats)
{
#ifdef ABSEIL
    if (seats == 5)
        sink = absl::StatusOr<int>(absl::InternalError("none")).value();
#else
    if (seats == 5)
        sink = *CHECK_NOTNULL(nowhere);
#endif
}

void print_ticket(int seats)
{
    if (seats == 6)
        *nowhere = seats;
}

int main(int argc, char **argv)
{
    if (argc > 2) {
#ifdef ABSEIL
        absl::InstallFailureSignalHandler({});
#else
        google::InstallFailureSignalHandler();
#endif
    }
    int seats = atoi(argv[1]);
    reserve(seats);
    cancel(seats);
    refund(seats);
    print_ticket(seats);
}
