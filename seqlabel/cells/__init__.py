"""The equations of each recurrent cell. How they are run over a sequence is in `seqlabel.nn`."""
