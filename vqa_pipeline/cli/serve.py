"""vqa serve"""

import os
import signal
import tempfile
from pathlib import Path

from vqa_pipeline.errors import InputError
from vqa_pipeline.io.images import decode_picture
from vqa_pipeline.io.limits import MAX_TEXT_LENGTH
from vqa_pipeline.predict import Predictor
from vqa_pipeline.reports.drawing import data_address, draw_attention
from vqa_pipeline.reports.rendering import render

LARGEST_UPLOAD, SIDE_OF_PICTURE = "200mb", 720


def serve(model: Path, extractor: str | None, code: str | None, host: str, port: int) -> None:
    # Uploaded pictures go when the server does, also on SIGTERM.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory(prefix="vqa-serve-") as uploads:
        os.environ.update(GRADIO_ANALYTICS_ENABLED="False", GRADIO_TEMP_DIR=uploads)
        try:
            import gradio
        except ImportError:
            raise InputError('the page needs Gradio: `pip install ".[serve]"` in a clone') from None
        predictor = Predictor(model, extractor, code)

        def answer(path: str | None, question: str, description: str = "") -> str:
            try:
                if not path or not Path(path).resolve().is_relative_to(Path(uploads).resolve()):
                    raise InputError("drop in a picture first")
                data = Path(path).read_bytes()
                prediction = predictor.ask(data, question, description=description)
                picture = decode_picture(data)
            except InputError as error:
                return render("answer.html", problem=str(error))
            drawn = draw_attention(picture, picture.size, prediction.regions, SIDE_OF_PICTURE)
            return render("answer.html", prediction=prediction, picture=data_address(drawn))

        with gradio.Blocks(title="vqa-pipeline", analytics_enabled=False) as page:
            gradio.HTML(render("heading.html", answerer=predictor.answerer))
            with gradio.Row():
                with gradio.Column(scale=2):
                    picture = gradio.Image(
                        sources=["upload", "clipboard"],
                        label="Picture",
                        height=360,
                        buttons=[],
                    )
                    question = gradio.Textbox(label="Question", max_length=MAX_TEXT_LENGTH)
                    inputs = [picture, question]
                    if predictor.answerer.needs_description:
                        inputs += [gradio.Textbox(label="Description", max_length=MAX_TEXT_LENGTH)]
                    button = gradio.Button("Ask", variant="primary")
                with gradio.Column(scale=3):
                    result = gradio.HTML(render("answer.html"), elem_id="result")
            # Gradio would decode the file in its own way, and we need it as it came.
            picture.preprocess = lambda payload: payload.path if payload else None  # type: ignore[method-assign]
            gradio.on([button.click, question.submit], answer, inputs, result)

        _, address, _ = page.launch(
            quiet=True,
            prevent_thread_lock=True,
            server_name=host,
            server_port=port,
            share=False,
            ssr_mode=False,
            mcp_server=False,
            enable_monitoring=False,
            max_file_size=LARGEST_UPLOAD,
            footer_links=[],
            theme=gradio.themes.Base(font=["system-ui", "sans-serif"], font_mono=["monospace"]),
            css=render("style.css"),
        )
        print(f"The page is at {address}; Ctrl-C stops it", flush=True)
        page.block_thread()
