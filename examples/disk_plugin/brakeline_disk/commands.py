import typer


def register(app: typer.Typer) -> None:
    @app.command()
    def disk() -> None:
        """Show the fullest that each disk has been."""
        from brakeline_disk import tables  # here, so that other commands do not wait for it

        for path, percent in tables.fullest():
            print(f"{path}: {percent}%")
