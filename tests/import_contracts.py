"""A contract for import-linter, which pyproject.toml switches on."""

from importlinter import Contract, ContractCheck, output


class ExportsOnly(Contract):
    """A private module serves its own package and those within it. Others use what `__init__` exports."""

    def check(self, graph, verbose):
        breaches = [
            f"{importer} imports {module}"
            for module in sorted(graph.modules)
            for package, _, name in [module.rpartition(".")]
            if name.startswith("_")
            for importer in sorted(graph.find_modules_that_directly_import(module))
            if not f"{importer}.".startswith(f"{package}.")
        ]
        return ContractCheck(kept=not breaches, metadata={"breaches": breaches})

    def render_broken_contract(self, check):
        for breach in check.metadata["breaches"]:
            output.print_error(breach, bold=False)
