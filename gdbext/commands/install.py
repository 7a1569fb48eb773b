"""Make gdb load gdbext at start-up. This adds a marked block to your gdb init file."""

from argparse import ArgumentParser, Namespace

from gdbext.commands.host import Host
from gdbext.errors import Status, UsageError
from gdbext.setup import gdbinit, init_block, shell_help


def declare(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--uninstall", action="store_true", help="remove the block, and what --shell added"
    )
    parser.add_argument(
        "--shell",
        action="store_true",
        help="also set up `man gdbext`, and Tab completion in bash, zsh and fish",
    )
    conan = parser.add_argument_group("Conan")
    conan.add_argument(
        "--conan",
        action="store_true",
        help="set up Conan instead of gdb, so that it publishes each package's symbols",
    )
    conan.add_argument(
        "--to", metavar="STORE", help="with --conan: the folder or HTTP(S) URL to publish to"
    )
    conan.add_argument(
        "--skip-channel",
        metavar="GLOB",
        action="append",
        help="with --conan: do not publish the packages of these channels; repeatable",
    )


def set_up_conan(args: Namespace) -> str:
    from gdbext.store import conan

    if args.uninstall:
        return (
            "Removed the Conan hook."
            if conan.uninstall_hook()
            else "The Conan hook was not installed."
        )
    hook = conan.install_hook(args.to, args.skip_channel or ())
    where = "" if args.to else " Name the store with --to, or user.gdbext:store in global.conf."
    return f"{hook} now publishes each package that Conan builds.{where}"


def run(args: Namespace, host: Host) -> Status:
    if args.conan and args.shell:
        raise UsageError("--conan sets up only Conan; run `gdbext install --shell` separately")
    if args.conan:
        host.write(set_up_conan(args) + "\n")
    elif args.to or args.skip_channel:
        raise UsageError("--to and --skip-channel are for the Conan hook; add --conan")
    elif args.uninstall:
        changed = [path for path in gdbinit.candidates() if init_block.uninstall(path)]
        changed += shell_help.uninstall()
        host.write(
            f"Removed gdbext from {', '.join(changed)}.\n"
            if changed
            else "gdbext was not installed.\n"
        )
    else:
        path = gdbinit.in_use()
        verb = "now loads" if init_block.install(path, gdbinit.block()) else "already loads"
        host.write(f"{path} {verb} gdbext. In gdb, try `help crash-report`.\n")
        if args.shell:
            host.write("".join(f"Set up {place}\n" for place in shell_help.install()))
            host.write("In a new shell, try `man gdbext`, and Tab after `gdbext`.\n")
    return Status.DONE
