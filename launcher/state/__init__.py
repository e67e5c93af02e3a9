"""What is true of each job. `facts` reads the run folders, and `resolve` says what follows."""
