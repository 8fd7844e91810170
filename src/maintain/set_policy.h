/* The verb behind `dredge policy --set` and `--unset`. */
#ifndef DREDGE_MAINTAIN_SET_POLICY_H
#define DREDGE_MAINTAIN_SET_POLICY_H

#include "policy/policy.h"

typedef struct policy_request {
    text_list tables; /* names or patterns; none for the lake */
    text_list set;    /* each is KEY=VALUE */
    text_list unset;  /* keys, which need not be known to this version */
} policy_request;

/* Makes all of the changes or none. A bad rule is INVALID. Unless the lake is open in
 * LAKE_MAINTAIN, it only checks them. `s` keeps the rules that it had. */
status policy_change(lake *l, const settings *s, const policy_request *request, observer *o,
                     error *err);

#endif
