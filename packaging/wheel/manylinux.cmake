# A toolchain file: the system's compiler, with the glibc and the libraries of manylinux.txt.
get_filename_component(MANYLINUX ${CMAKE_CURRENT_LIST_DIR}/../../.deps/manylinux REALPATH)
set(root ${MANYLINUX}/x86_64-conda-linux-gnu/sysroot)

# Without -B, gcc takes the system's start files and libc in spite of --sysroot.
set(CMAKE_C_FLAGS_INIT "--sysroot=\"${root}\" -B\"${root}/usr/lib64\" \
-Werror=implicit-function-declaration")
# An RPATH comes before LD_LIBRARY_PATH, so the bundled libraries are not mixed with others.
set(CMAKE_EXE_LINKER_FLAGS_INIT "-L\"${root}/usr/lib64\" -Wl,-rpath-link,\"${root}/lib64\" \
-static-libgcc -Wl,--disable-new-dtags")
set(CMAKE_PREFIX_PATH ${MANYLINUX})
set(ENV{PKG_CONFIG_PATH} "")
set(ENV{PKG_CONFIG_LIBDIR} ${MANYLINUX}/lib/pkgconfig)
