# shellcheck shell=sh
# Python's frames on arm64. It needs GUEST_PACKAGES=python3-minimal.
cat >/tmp/app.py <<'END'
def hot():
    for _ in range(60_000): pass
def warm():
    for _ in range(30_000): pass
def cold():
    for _ in range(10_000): pass
def main():
    open("/tmp/ready", "w")
    for _ in range(60):
        hot(); warm(); cold()
main()
END

counter 0 cycles 1999hz
echo 64 >backtrace_depth
python3 -S /tmp/app.py &
until [ -e /tmp/ready ]; do sleep 0.01; done
echo $! >pids
echo 1 >enable
wait $!
echo 0 >enable
show folded profile/folded
