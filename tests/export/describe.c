/* Reads lines of "entry compute_units sizes...". For each, prints the choice, ranking and plans as JSON. */
#include <inttypes.h>
#include <stdio.h>

#include "tunewright_profiles.h"

static void print_argument(const tunewright_argument *argument) {
    if (argument->kind != TUNEWRIGHT_SCALAR) printf("\"%s\"", argument->name);
    else if (!strcmp(argument->dtype, "int32")) printf("%" PRId32, argument->value.int32);
    else if (!strcmp(argument->dtype, "int64")) printf("%" PRId64, argument->value.int64);
    else printf("%.17g", argument->value.float64);
}

static void print_plan(const tunewright_plan *plan) {
    printf("[{");
    for (int at = 0; at < plan->workspace_count; at++)
        printf("%s\"%s\": %zu", at ? "," : "", plan->workspaces[at].name, plan->workspaces[at].bytes);
    printf("}");
    for (int step = 0; step < plan->launch_count; step++) {
        const tunewright_launch *launch = &plan->launches[step];
        printf(",[\"%s\",\"%s\",%zu,[", launch->source_file, launch->kernel_name, launch->scratch_bytes);
        for (int at = 0; at < launch->dimensions; at++)
            printf("%s[%zu,%zu]", at ? "," : "", launch->global_size[at], launch->local_size[at]);
        printf("]");
        for (int at = 0; at < launch->argument_count; at++) printf(","), print_argument(&launch->arguments[at]);
        printf("]");
    }
    printf("]");
}

int main(void) {
    int index, compute_units, ranked[TUNEWRIGHT_MAX_PROFILES];
    while (scanf("%d %d", &index, &compute_units) == 2) {
        const tunewright_entry *entry = &tunewright_entries[index];
        int64_t sizes[8];
        tunewright_plan plan;
        for (int at = 0; at < entry->size_count; at++)
            if (scanf("%" SCNd64, &sizes[at]) != 1) return 1;
        printf("{\"choice\": %d, \"ranked\": [", tunewright_select(entry, sizes));
        int count = tunewright_rank(entry, sizes, ranked);
        for (int at = 0; at < count; at++) printf("%s%d", at ? "," : "", ranked[at]);
        printf("], \"plans\": [");
        for (int profile = 0; profile < entry->profile_count; profile++) {
            if (profile) printf(",");
            if (tunewright_make_plan(entry, profile, sizes, compute_units, &plan)) print_plan(&plan);
            else printf("null");
        }
        printf("]}\n");
    }
    return 0;
}
