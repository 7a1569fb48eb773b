"""Crashes with secrets in a global, an argument and a local."""

import ctypes
import os
import threading

SECRET = ".CESPAEH"[::-1] * 50


def pay(card):
    key = os.environ["API_KEY"]
    return ctypes.string_at(8), card, key


threading.Thread(target=threading.Event().wait, name="idler", daemon=True).start()
pay(SECRET + "!")
