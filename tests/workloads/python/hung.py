"""Two threads wait for each other's lock, one spins, and the main one sleeps. SIGUSR1 dumps them."""

import faulthandler
import signal
import sys
import threading
import time

LOCKS = [threading.Lock(), threading.Lock()]
BOTH_HOLD_ONE = threading.Barrier(3)


class Teller(threading.Thread):
    def __init__(self, first, second):
        super().__init__(daemon=True)
        self.first, self.second = first, second

    def transfer(self):
        with self.first:
            BOTH_HOLD_ONE.wait()
            with self.second:
                pass

    def run(self):
        self.transfer()


def spin():
    while True: pass


def main():
    faulthandler.register(signal.SIGUSR1, sys.stdout)
    Teller(*LOCKS).start()
    Teller(*reversed(LOCKS)).start()
    BOTH_HOLD_ONE.wait()
    time.sleep(0.1)
    threading.Thread(target=spin, daemon=True).start()
    print("ready", flush=True)
    while True:
        time.sleep(3600)


main()
