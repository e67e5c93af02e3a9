"""What a script's source shows without being run: its imports, the files it names, its flags."""
