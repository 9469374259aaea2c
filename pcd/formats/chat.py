from pcd.formats.worksheet import WorksheetFormat


class ChatFormat(WorksheetFormat):
    pass
