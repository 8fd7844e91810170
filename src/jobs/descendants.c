/* Reads each process's parent and group from /proc. One that ends meanwhile is left out. */
#include "jobs/descendants.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct kinship {
    int64_t pid, parent, group;
    bool taken;
} kinship;

typedef LIST(kinship) kinships;

/* The line is "pid (name) state parent group ...", and the name may hold anything. */
static bool read_kinship(kinship *out, arena *a, const char *name) {
    *out = (kinship){.pid = strtoll(name, NULL, 10)};
    FILE *file = out->pid > 0 ? fopen(arena_printf(a, "/proc/%s/stat", name), "re") : NULL;
    if (!file)
        return false;
    char line[256] = {0};
    const size_t bytes = fread(line, 1, sizeof line - 1, file);
    fclose(file);
    char *at = bytes ? strrchr(line, ')') : NULL;
    if (!at || strlen(at) < strlen(") S "))
        return false;
    out->parent = strtoll(at + strlen(") S "), &at, 10);
    out->group = strtoll(at, NULL, 10);
    return true;
}

static kinships read_all(arena *a) {
    kinships all = {0};
    DIR *folder = opendir("/proc");
    if (!folder)
        return all;
    kinship one;
    for (const struct dirent *entry; (entry = readdir(folder));)
        if (read_kinship(&one, a, entry->d_name))
            LIST_ADD(a, &all, one);
    closedir(folder);
    return all;
}

int64_list descendants_outside_group(arena *a, int64_t root, int64_t group) {
    const kinships all = read_all(a);
    int64_list family = {0}, outside = {0};
    LIST_ADD(a, &family, root);
    for (size_t next = 0; next < family.count; next++) {
        for (size_t i = 0; i < all.count; i++) {
            kinship *one = &all.items[i];
            if (one->taken || (one->pid != root && one->parent != family.items[next]))
                continue;
            one->taken = true;
            LIST_ADD(a, &family, one->pid);
            if (one->group != group)
                LIST_ADD(a, &outside, one->pid);
        }
    }
    return outside;
}
