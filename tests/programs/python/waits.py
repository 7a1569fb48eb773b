"""Blocks threads in the way that its argument names, and then aborts."""

import os
import signal
import sys
import threading
import time

import truth

accounts, ledger, plain = threading.RLock(), threading.RLock(), threading.Lock()
abandoned = threading.RLock()


def start(name, function, *arguments):
    thread = threading.Thread(target=function, args=arguments, name=name, daemon=True)
    thread.start()
    return thread


def debit():
    with ledger, accounts:
        pass


def leave(released):
    abandoned.acquire()
    released.wait()


def abort_later(leaver):
    while os.path.exists(f"/proc/self/task/{leaver.native_id}"):
        time.sleep(0.01)
    truth.settle()
    signal.pthread_kill(threading.main_thread().ident, signal.SIGABRT)
    time.sleep(60)


def credit(how):
    accounts.acquire()
    plain.acquire()
    released = threading.Event()
    leaver = start("leaver", leave, released)
    worker = start("debit", debit)
    start("plain", plain.acquire)
    start("event", threading.Event().wait)
    start("reader", os.read, os.pipe()[0], 1)
    truth.settle()
    start("orphan", abandoned.acquire)
    start("watchdog", abort_later, leaver)
    released.set()  # only now, so that no other thread gets its ident
    leaver.join()
    if how == "join":
        worker.join()
    ledger.acquire(timeout=3600 if how == "timed" else -1)


credit(sys.argv[1])
