/* The grammar of `changes_made`, by which writers notice one another. */
#ifndef DREDGE_LAKE_INVARIANTS_TOKENS_H
#define DREDGE_LAKE_INVARIANTS_TOKENS_H

/* Where the first token starts that DuckLake could not read; NULL if there is none. */
const char *first_bad_token(const char *changes);

#endif
