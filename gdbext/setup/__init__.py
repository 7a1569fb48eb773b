"""Sets up a user's gdb and shell, and checks them."""
