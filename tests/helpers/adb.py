"""A stand-in for adb. The device "old" behaves as those before Android 7: no exit code, one stream, CR LF."""

import os
import shutil
import subprocess
import sys

_, _, serial, verb, *words = sys.argv
phone = os.environ["FAKE_PHONE"]
if serial not in ("old", "new"):
    sys.exit("error: device unauthorized." if serial == "locked" else f"error: device '{serial}' not found")
if verb == "get-state":
    print("device")
elif verb in ("push", "pull"):
    try:
        os.makedirs(os.path.dirname(words[1]), exist_ok=True)  # noqa: PTH103, PTH120
        shutil.copyfile(*words)
    except OSError as error:
        sys.exit(f"adb: error: failed to copy: {error.strerror}")
else:
    command = [f"{phone}/bin/sh", "-c", " ".join(words)]
    environment = {"PATH": f"{phone}/bin", "CKFLOW_LOCK": f"{phone}/lock"}
    if serial == "new":
        sys.exit(subprocess.run(command, env=environment, cwd="/", start_new_session=True).returncode)
    if len(command[2].encode()) > 1024:
        sys.exit("error: service name too long")
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    shell = subprocess.Popen(command, env=environment, cwd="/", start_new_session=True, **streams)
    while block := shell.stdout.read1():
        os.write(1, block.replace(b"\n", b"\r\n"))
