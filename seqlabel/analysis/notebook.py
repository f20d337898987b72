"""Pages that a notebook displays."""

import html


class Page(str):
    """HTML that a notebook shows in a frame of its own, where its style can't reach the notebook."""

    def _repr_html_(self) -> str:
        style = "width:100%;height:800px;border:0"
        return f'<iframe sandbox srcdoc="{html.escape(self)}" style="{style}"></iframe>'
