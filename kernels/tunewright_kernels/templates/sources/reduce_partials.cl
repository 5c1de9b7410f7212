// The second pass of a reduction: adds the slices' sums. A group takes `group_outputs` outputs.

KERNEL(GROUP_SIZE) reduce_partials(const int outputs, const int slices, const int group_outputs,
                                   GLOBAL const real* RESTRICT partials, GLOBAL stored* RESTRICT out) {
    LOCAL_ARRAY real exchange[GROUP_SIZE];
    const int at = GROUP_ID * group_outputs + LOCAL_ID % group_outputs;
    const int member = LOCAL_ID / group_outputs, team = GROUP_SIZE / group_outputs;
    real sum = 0;
    if (at < outputs) {
        for (int slice = member; slice < slices; slice += team) {
            sum = ADD_SCALARS(sum, partials[(size_t)slice * outputs + at]);
        }
    }
    sum_over_team(&sum, 1, exchange, member, team, group_outputs);
    if (member == 0 && at < outputs) {
        WRITE(out + at, sum);
    }
}
