from gdbext.shell import run_and_exit

run_and_exit()
