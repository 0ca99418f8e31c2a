"""What a study leaves behind: labelled arrays, statistics, tables, files and the store."""
