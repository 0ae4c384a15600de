"""Make a set of stored jobs agree with its file.

`apply.sync_set` is the entry point. It builds a `plan.Plan`, which has one step for each job in the file:

1. `match` finds the stored job of each step.
2. `planner` decides whether to create, update, restore or leave it.
3. `validate` runs 1 and 2, then checks each step and computes its row. A dry run ends here.
4. `apply` stores the plan in one transaction.
5. `plan_report` describes the plan to the user.
"""
