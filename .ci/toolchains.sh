# Installs the optional toolchains that are missing, and exports where the tests will find them.
# Source it from bash, as root. What is not a Debian package goes into BRKLAB_TEST_TOOLS.

tools=${BRKLAB_TEST_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/brklab-test-tools}
packages=(
    chromium fonts-dejavu-core g++ gcc-arm-none-eabi gcc-multilib gdb-multiarch golang-1.19-go
    lcov libnewlib-arm-none-eabi newlib-source picolibc-arm-none-eabi qemu-user
)
go=1.26.3
dlmalloc=usr/share/emscripten/system/lib/dlmalloc.c

apt() { DEBIAN_FRONTEND=noninteractive apt-get -qq -o Acquire::Retries=3 "$@"; }

missing=()
for package in "${packages[@]}"; do
    if [[ $(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>&1) != installed ]]; then
        missing+=("$package")
    fi
done

mkdir -p "$tools"
if ((${#missing[@]})) || [[ ! -f $tools/$dlmalloc ]]; then
    apt update
fi
if ((${#missing[@]})); then
    apt install --yes --no-install-recommends "${missing[@]}" > /dev/null
fi

# Installing emscripten would bring a compiler and Node.js along, for the sake of one file.
if [[ ! -f $tools/$dlmalloc ]]; then
    (cd "$tools" && apt -o APT::Sandbox::User=root download emscripten)
    dpkg-deb --fsys-tarfile "$tools"/emscripten_*.deb | tar -x -C "$tools" "./$dlmalloc"
    rm "$tools"/emscripten_*.deb
fi

if [[ ! -x $tools/go-$go/bin/go ]]; then
    micromamba create --quiet -y -p "$tools/go-$go" -c conda-forge "go-nocgo=$go"
fi

export BRKLAB_TEST_GO=/usr/lib/go-1.19/bin/go:$tools/go-$go/bin/go
export BRKLAB_TEST_DLMALLOC=$tools/$dlmalloc
