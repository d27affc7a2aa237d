"""Three common faults, each told by one test on Nsight Compute's counters."""


def diagnose(metrics: dict[str, float]) -> str:
    """One of "spills", "few-blocks", "uncoalesced" and "none"."""
    # Test for each fault in turn. About 10 lines.
    ### BEGIN SOLUTION
    if metrics["smsp__sass_inst_executed_op_local_ld.sum"] > 0:
        return "spills"
    if metrics["launch__grid_size"] < metrics["launch__sm_count"]:
        return "few-blocks"
    sectors = metrics["l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum"]
    requests = metrics["l1tex__t_requests_pipe_lsu_mem_global_op_ld.sum"]
    # A warp's widest load is 32 × 16 bytes, which is 16 sectors if none is wasted.
    if sectors > 17 * requests:
        return "uncoalesced"
    return "none"
    ### END SOLUTION
