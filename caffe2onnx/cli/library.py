"""caffe2onnx library"""

import click


@click.command("library")
@click.option(
    "--providers", is_flag=True, help="Print the providers that were built in, cpu and perhaps cuda, instead."
)
def command(providers: bool) -> None:
    """Print the path of the custom-op library."""
    from caffe2onnx.library import library_path, library_providers

    click.echo("\n".join(library_providers()) if providers else library_path())
