_target_: isp.solvers.BP
